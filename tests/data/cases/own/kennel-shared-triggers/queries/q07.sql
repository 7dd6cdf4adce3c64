UPDATE kennel.dogs SET status = 'walking' WHERE id = 2;
