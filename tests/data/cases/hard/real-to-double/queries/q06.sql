SELECT avg(v) FROM m;
