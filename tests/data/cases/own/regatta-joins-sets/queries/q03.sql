SELECT boat_id, sailors FROM regatta.boats NATURAL LEFT JOIN regatta.crews;
