SELECT title FROM (SELECT *,row_number() OVER (ORDER BY id) rn FROM doc) x WHERE rn=1;
