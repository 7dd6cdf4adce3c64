SELECT DISTINCT ON (club) length_m / 10 AS club, boat_id FROM regatta.boats ORDER BY club, boat_id;
