SELECT count(d.*) FROM memo m LEFT JOIN doc d USING (id);
