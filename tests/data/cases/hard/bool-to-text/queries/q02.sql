SELECT id FROM u WHERE flag='t';
