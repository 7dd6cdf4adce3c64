INSERT INTO fx.quotes (currency, desk, rate) VALUES ('XAU', 'airport', 0.00046);
