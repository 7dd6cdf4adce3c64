SELECT name, count(kid.*) FROM par LEFT JOIN kid ON par_id=par.id GROUP BY par.id;
