UPDATE vet.pets SET name = $1 WHERE id = $2;
