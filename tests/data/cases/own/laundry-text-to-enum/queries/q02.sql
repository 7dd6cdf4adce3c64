SELECT id FROM wash.loads WHERE stage IN ('washing', 'drying');
