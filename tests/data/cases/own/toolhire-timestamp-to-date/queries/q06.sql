SELECT tool FROM hire.rentals ORDER BY due_at, id;
