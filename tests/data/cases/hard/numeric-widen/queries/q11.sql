SELECT id,ntile(2) OVER (ORDER BY amt) FROM inv;
