DELETE FROM theatre.shows WHERE id = $1;
