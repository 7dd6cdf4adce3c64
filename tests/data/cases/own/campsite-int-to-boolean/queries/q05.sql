INSERT INTO pitches (id, field, has_power, nightly) VALUES ($1, $2, 0, $3);
