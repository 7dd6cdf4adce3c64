INSERT INTO seeds.lots (id, grower_id, season, variety) VALUES ($1, $2, $3, $4)
ON CONFLICT ON CONSTRAINT lots_season_code DO NOTHING;
