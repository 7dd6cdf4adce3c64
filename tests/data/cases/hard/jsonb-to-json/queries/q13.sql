SELECT json_agg(d) FROM d;
