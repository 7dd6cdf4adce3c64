INSERT INTO cinema.posters (id, film_id) VALUES (1, 1);
