INSERT INTO laundry.drop_box VALUES ($1, $2, $3);
