INSERT INTO vet.pets (owner_id, name, species) VALUES ($1, $2, $3)
ON CONFLICT (owner_id, name) DO UPDATE SET species = EXCLUDED.species RETURNING id, name;
