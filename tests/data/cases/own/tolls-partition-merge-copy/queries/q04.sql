MERGE INTO toll.passages p USING toll.gantry_feed f ON p.day = f.day AND p.tag = f.tag
WHEN MATCHED AND f.lane > 0 THEN UPDATE SET cents = f.cents
WHEN NOT MATCHED AND lane > 0 THEN INSERT (day, tag, axles, cents) VALUES (f.day, f.tag, f.axles, f.cents);
