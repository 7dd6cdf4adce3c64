INSERT INTO cinema.clubs (id) VALUES (1);
