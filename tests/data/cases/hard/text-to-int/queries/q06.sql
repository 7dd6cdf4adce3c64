SELECT sum(nullif(qty,'')::int) FROM s;
