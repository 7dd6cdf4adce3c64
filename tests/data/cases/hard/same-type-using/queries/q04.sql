SELECT id FROM p WHERE big(price);
