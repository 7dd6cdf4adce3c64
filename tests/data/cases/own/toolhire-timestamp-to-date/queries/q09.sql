SELECT max(due_at) - min(due_at) > interval '7 days' AS spread_out FROM hire.rentals;
