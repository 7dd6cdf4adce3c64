UPDATE wash.loads SET stage = CASE WHEN kilos > 20 THEN 'drying' ELSE 'folded' END WHERE id = $1;
