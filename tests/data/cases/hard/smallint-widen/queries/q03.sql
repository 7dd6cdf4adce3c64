SELECT name FROM par WHERE id=ANY($1);
