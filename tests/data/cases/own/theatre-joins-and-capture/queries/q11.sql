SELECT c.actor, latest.season FROM castings c
CROSS JOIN LATERAL (SELECT season FROM productions p WHERE p.play = c.play ORDER BY season DESC LIMIT 1) latest;
