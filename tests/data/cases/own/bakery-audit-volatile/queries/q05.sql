SELECT nextval('bakery.label_no'), now(), loaf FROM bakery.batches ORDER BY id;
