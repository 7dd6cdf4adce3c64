UPDATE kennel.dogs SET status = 'adopted' WHERE id = $1;
