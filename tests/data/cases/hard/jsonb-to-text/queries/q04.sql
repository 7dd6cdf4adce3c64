SELECT body::text FROM d;
