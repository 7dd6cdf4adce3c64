SELECT id FROM d WHERE body->'user' IS NOT NULL;
