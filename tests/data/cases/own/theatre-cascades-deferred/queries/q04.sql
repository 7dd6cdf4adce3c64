UPDATE theatre.shows SET id = 7 WHERE id = 1;
