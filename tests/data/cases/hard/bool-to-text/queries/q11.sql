SELECT flag::int FROM u;
