MERGE INTO seeds.arrivals a USING seeds.packets p ON p.id = a.id WHEN MATCHED THEN UPDATE SET lot = 'seen';
