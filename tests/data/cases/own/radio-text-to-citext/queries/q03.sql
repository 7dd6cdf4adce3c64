SELECT id FROM radio.listeners ORDER BY handle LIMIT 25;
