INSERT INTO kennel.dogs (id, kg) VALUES (1, 12) ON CONFLICT (id) DO UPDATE SET kg = excluded.kg;
