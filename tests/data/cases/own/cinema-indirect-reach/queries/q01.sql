INSERT INTO cinema.screenings (id, film_id) VALUES ($1, $2);
