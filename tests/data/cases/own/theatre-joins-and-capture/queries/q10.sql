WITH pay (who, piece, amount) AS (SELECT * FROM castings)
SELECT who, max(amount) FROM pay GROUP BY who;
