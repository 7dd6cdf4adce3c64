SELECT id FROM u WHERE flag='true';
