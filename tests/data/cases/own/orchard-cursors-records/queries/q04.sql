SELECT yield_kg FROM orchard.trees AS t (id, variety, yield_kg);
