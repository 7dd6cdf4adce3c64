SELECT (array_agg(d ORDER BY id))[1].title FROM doc d;
