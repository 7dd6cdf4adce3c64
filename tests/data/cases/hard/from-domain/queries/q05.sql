SELECT upper(email) FROM u;
