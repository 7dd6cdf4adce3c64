INSERT INTO fx.quotes (currency, desk, rate) VALUES ($1, $2, $3)
ON CONFLICT (currency, desk) DO UPDATE SET rate = EXCLUDED.rate;
