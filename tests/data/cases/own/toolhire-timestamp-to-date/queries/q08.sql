INSERT INTO hire.rentals (id, tool, taken_at, due_at) VALUES ($1, $2, $3, $3::timestamp + interval '4 hours');
