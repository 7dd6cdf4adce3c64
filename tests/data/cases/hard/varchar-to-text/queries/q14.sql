SELECT id FROM u WHERE email ~* '^admin@' AND id>1000;
