SELECT id FROM wash.loads WHERE stage NOT IN ('collected', 'cancelled');
