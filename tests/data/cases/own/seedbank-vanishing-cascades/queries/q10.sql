UPDATE seeds.trials SET sprouted = $2 WHERE lot_code = $1 RETURNING *;
