SELECT actor, 0 AS season FROM castings UNION SELECT actor, season FROM understudies ORDER BY season, actor;
