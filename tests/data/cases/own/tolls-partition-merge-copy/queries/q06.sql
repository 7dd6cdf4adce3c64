MERGE INTO toll.passages p USING toll.gantry_feed f ON p.day = f.day AND p.tag = f.tag
WHEN NOT MATCHED THEN INSERT VALUES (f.day, f.tag, f.lane);
