SELECT json_agg(p ORDER BY id) FROM par p;
