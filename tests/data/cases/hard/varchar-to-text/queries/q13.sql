SELECT id FROM u WHERE email=code;
