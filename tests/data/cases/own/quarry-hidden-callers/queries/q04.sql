INSERT INTO quarry.quotes VALUES (1, 5);
