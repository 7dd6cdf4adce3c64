SELECT c.id FROM cabins c WHERE has_power = 1 AND EXISTS (SELECT * FROM pitches p WHERE p.id = c.id);
