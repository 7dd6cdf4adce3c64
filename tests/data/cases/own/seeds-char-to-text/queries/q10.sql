UPDATE seed.packets SET stock = stock - 1 WHERE id = $1 RETURNING lot_code, stock;
