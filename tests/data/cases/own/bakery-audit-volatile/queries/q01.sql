INSERT INTO bakery.batches (loaf) VALUES ($1) RETURNING id, made_at;
