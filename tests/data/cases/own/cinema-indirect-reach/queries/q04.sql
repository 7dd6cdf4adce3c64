INSERT INTO cinema.clubs VALUES (1, 'U');
