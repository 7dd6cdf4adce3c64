SELECT count(*) FROM (SELECT email FROM u UNION SELECT email FROM sub) x;
