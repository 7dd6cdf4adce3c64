SELECT team, length_m FROM regatta.boats JOIN regatta.crews USING (boat_id);
