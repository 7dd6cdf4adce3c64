WITH raised AS (UPDATE castings SET fee = fee + $2 WHERE actor = $1 RETURNING *)
SELECT play, fee FROM raised;
