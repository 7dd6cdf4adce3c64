DELETE FROM quarry.trips WHERE id = 1;
