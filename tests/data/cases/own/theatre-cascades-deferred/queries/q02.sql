DELETE FROM theatre.patrons WHERE id = $1;
