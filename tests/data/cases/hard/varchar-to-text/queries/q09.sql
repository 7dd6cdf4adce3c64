SELECT string_agg(email,',' ORDER BY email) FROM u;
