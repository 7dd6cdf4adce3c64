SELECT id FROM u WHERE email LIKE '%@nowhere.org';
