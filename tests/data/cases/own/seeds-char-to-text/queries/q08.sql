INSERT INTO seed.packets VALUES (4, 'chard', 'CH24', 30);
