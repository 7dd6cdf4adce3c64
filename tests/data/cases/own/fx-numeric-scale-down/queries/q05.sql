INSERT INTO fx.quotes (currency, desk, rate) VALUES ('PLN', 'harbour', 4.25) RETURNING id;
