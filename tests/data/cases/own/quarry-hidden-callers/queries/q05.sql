SELECT 1::quarry.light_load;
