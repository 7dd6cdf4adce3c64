SELECT j.club, pier FROM regatta.boats FULL JOIN regatta.berths USING (club) AS j;
