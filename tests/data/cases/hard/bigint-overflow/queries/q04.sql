SELECT pg_size_pretty(bytes) FROM f;
