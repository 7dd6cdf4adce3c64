UPDATE bakery.batches SET qty = qty + 1, made_at = now() WHERE id = $1;
