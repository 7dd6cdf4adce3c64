MERGE INTO toll.gantry_feed f USING (SELECT * FROM toll.passages) p ON p.day = f.day AND p.tag = f.tag
WHEN MATCHED THEN UPDATE SET lane = 0, cents = p.cents;
