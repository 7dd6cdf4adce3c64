INSERT INTO shop.order_lines (bouquet_id, quantity, price) SELECT id, $2, price FROM shop.bouquets WHERE id = $1;
