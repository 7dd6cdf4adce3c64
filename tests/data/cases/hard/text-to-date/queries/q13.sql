SELECT count(*) FROM b GROUP BY born;
