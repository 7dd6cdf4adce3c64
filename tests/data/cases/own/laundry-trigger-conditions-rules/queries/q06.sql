INSERT INTO laundry.rush_desk (id, customer, pieces) VALUES ($1, $2, $3);
