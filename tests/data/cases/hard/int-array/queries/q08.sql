SELECT p.id FROM p, unnest(tags) x WHERE x > $1;
