SELECT name, grouping(id) FROM par GROUP BY ROLLUP(name,id);
