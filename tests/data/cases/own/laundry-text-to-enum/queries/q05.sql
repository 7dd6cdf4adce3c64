UPDATE wash.loads SET stage = 'drying' WHERE id = $1 AND stage = 'washing';
