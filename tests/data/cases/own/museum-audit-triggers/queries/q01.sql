INSERT INTO museum.artworks (id, title, room) VALUES ($1, $2, $3) RETURNING id;
