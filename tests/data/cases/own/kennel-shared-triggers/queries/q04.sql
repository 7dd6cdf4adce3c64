UPDATE kennel.dogs SET kg = kg + 1 WHERE id = $1;
