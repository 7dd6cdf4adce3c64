SELECT count(*) FROM (SELECT * FROM s) x;
