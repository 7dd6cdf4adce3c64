SELECT u.* FROM sky.nights, unnest(seen) u;
