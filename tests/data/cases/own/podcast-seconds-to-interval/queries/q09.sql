INSERT INTO pod.episodes (id, series, title, aired_at, runtime) VALUES ($1, $2, $3, $4, NULL) RETURNING id;
