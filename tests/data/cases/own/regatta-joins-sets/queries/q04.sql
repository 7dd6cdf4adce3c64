SELECT boat_id, place FROM regatta.boats NATURAL JOIN regatta.results;
