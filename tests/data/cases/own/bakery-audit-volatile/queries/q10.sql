SELECT id FROM bakery.batches b WHERE to_jsonb(b) @> '{"oven": "O2"}' AND random() < 2;
