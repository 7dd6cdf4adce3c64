WITH castings AS (SELECT * FROM castings WHERE fee > $1)
SELECT actor, season FROM castings;
