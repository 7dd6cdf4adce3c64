SELECT array_agg(email) FROM u;
