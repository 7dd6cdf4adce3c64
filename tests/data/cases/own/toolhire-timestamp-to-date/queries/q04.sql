SELECT id, to_char(due_at, 'Dy DD Mon YYYY') AS due FROM hire.rentals;
