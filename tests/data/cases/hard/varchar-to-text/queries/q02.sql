SELECT id FROM u WHERE email IN ('a@x.io','c');
