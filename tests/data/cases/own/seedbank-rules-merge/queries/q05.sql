MERGE INTO seeds.packets p USING seeds.arrivals a ON p.id = a.id WHEN NOT MATCHED THEN INSERT (id, lot) VALUES (a.id, lot);
