SELECT name FROM par WHERE id IN (SELECT par_id FROM kid);
