SELECT name FROM par p, generate_series(1,p.id) g;
