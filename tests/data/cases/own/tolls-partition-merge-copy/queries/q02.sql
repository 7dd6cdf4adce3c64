INSERT INTO toll.passages_2022 VALUES ($1, $2, $3, $4);
