SELECT count(DISTINCT flag) FROM u;
