SELECT round(v::numeric,2) FROM m;
