SELECT nextval('bakery.label_no'), now(), oven FROM bakery.batches ORDER BY id;
