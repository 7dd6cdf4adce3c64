SELECT id FROM c WHERE name ILIKE 'ém%';
