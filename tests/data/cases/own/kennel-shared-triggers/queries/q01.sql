INSERT INTO kennel.dogs (id, name) VALUES ($1, $2);
