SELECT j.c FROM (regatta.boats JOIN regatta.results USING (boat_id)) AS j (b, c);
