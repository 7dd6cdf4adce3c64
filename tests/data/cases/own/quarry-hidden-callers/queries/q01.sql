UPDATE quarry.trips SET driver = $1 WHERE id = 1;
