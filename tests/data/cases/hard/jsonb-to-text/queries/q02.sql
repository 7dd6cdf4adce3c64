SELECT id FROM d WHERE body='{}';
