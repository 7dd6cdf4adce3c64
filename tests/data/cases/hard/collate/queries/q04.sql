SELECT id FROM c WHERE name=city;
