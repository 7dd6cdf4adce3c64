SELECT id, hstore(b) -> 'oven' FROM bakery.batches b;
