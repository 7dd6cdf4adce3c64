WITH castings AS (SELECT * FROM understudies)
SELECT actor, season FROM castings;
