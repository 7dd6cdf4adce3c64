UPDATE theatre.shows SET capacity = $1 WHERE id = 1;
