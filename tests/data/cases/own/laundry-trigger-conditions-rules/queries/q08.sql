INSERT INTO laundry.tickets (id, customer, stage, pieces) VALUES ($1, $2, 'washing', $3);
