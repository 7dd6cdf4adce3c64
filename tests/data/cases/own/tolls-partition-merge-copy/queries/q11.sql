INSERT INTO toll.passages (day, tag, cents) VALUES ($1, $2, $3)
ON CONFLICT (day, tag) DO UPDATE SET cents = excluded.cents;
