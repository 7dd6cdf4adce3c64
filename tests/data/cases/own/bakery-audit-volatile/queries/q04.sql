DELETE FROM bakery.batches WHERE loaf = $1;
