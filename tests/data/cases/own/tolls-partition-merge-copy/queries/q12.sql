UPDATE toll.passages SET day = day - 365 WHERE tag = $1 AND day >= '2024-01-01' RETURNING tableoid::regclass::text, cents;
