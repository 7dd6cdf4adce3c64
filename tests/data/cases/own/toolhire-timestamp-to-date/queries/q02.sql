SELECT id FROM hire.rentals WHERE returned_at > due_at;
