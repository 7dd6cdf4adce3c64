SELECT count(*) FROM p, unnest(tags) x;
