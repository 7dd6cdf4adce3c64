SELECT p.id FROM p, unnest(tags) x WHERE p.id=$1 ORDER BY x;
