SELECT coalesce(name,email) FROM u;
