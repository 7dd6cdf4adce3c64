SELECT id, extract(hour FROM due_at) AS slot FROM hire.rentals;
