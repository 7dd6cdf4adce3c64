SELECT id FROM u ORDER BY flag,id;
