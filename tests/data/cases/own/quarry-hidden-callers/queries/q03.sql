INSERT INTO quarry.quotes (id) VALUES (1);
