SELECT club, length_m, grouping(club), count(*) FROM regatta.boats GROUP BY GROUPING SETS ((club), (length_m), ());
