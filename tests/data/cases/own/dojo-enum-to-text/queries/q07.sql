SELECT club, count(*) FILTER (WHERE belt > 'yellow') AS advanced FROM dojo.students GROUP BY club;
