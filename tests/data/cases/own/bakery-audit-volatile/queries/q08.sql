SELECT (b #= 'oven=>O9'::hstore)::text FROM bakery.batches b;
