SELECT length_m / 10 AS team, count(*) FROM regatta.boats GROUP BY team;
