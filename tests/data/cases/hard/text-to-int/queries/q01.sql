SELECT count(qty) FROM s;
