MERGE INTO seeds.packets p USING seeds.arrivals a ON p.id = a.id WHEN MATCHED THEN UPDATE SET grams = p.grams + a.grams WHEN NOT MATCHED THEN INSERT VALUES (a.id, lot, a.grams);
