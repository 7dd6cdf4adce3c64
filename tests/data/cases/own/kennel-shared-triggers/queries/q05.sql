UPDATE kennel.dogs SET name = 'Dog Uno' WHERE id = 1;
