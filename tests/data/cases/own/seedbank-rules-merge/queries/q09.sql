WITH gone AS (DELETE FROM seeds.packets WHERE id = 2 RETURNING *) INSERT INTO seeds.arrivals SELECT * FROM gone RETURNING lot;
