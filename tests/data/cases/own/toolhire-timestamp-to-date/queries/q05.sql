SELECT id FROM hire.rentals WHERE due_at >= '2024-05-01' AND due_at < '2024-06-01';
