INSERT INTO led SELECT id,amt FROM inv;
