SELECT count(DISTINCT body) FROM d;
