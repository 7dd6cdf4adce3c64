SELECT max(x)::int FROM p, unnest(tags) x WHERE p.id=$1;
