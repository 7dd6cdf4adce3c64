SELECT title FROM (SELECT DISTINCT ON (title) * FROM doc ORDER BY title,id) x;
