SELECT status, total, note FROM shop.orders WHERE id = $1;
