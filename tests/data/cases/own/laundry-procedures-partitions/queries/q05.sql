INSERT INTO laundry.jobs (id, shop) VALUES ($1, $2);
