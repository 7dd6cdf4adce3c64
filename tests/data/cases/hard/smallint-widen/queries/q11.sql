WITH p AS (INSERT INTO par(name) VALUES ('n') RETURNING id) INSERT INTO kid(par_id) SELECT id FROM p;
