SELECT id FROM u WHERE email=$1;
