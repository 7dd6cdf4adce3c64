INSERT INTO toll.passages_2023 VALUES ($1, $2, $3, $4);
