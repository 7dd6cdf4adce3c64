WITH RECURSIVE r AS (SELECT id,name FROM par WHERE id=1 UNION ALL SELECT p.id,p.name FROM par p JOIN r ON p.id=r.id+1) SELECT name FROM r;
