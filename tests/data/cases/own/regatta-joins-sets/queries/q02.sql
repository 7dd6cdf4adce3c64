SELECT boat_id, pier FROM regatta.boats NATURAL FULL JOIN regatta.berths;
