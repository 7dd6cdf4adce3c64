DELETE FROM productions p WHERE NOT EXISTS (SELECT 1 FROM castings c WHERE c.play = p.play AND season = p.season);
