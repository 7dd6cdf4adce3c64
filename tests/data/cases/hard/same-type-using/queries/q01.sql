INSERT INTO p(id,sku) VALUES (9,'z');
