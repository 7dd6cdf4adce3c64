SELECT c.sailors, x.label FROM regatta.crews c, LATERAL (SELECT team || length_m AS label FROM regatta.boats b WHERE b.boat_id = c.boat_id) x;
