DELETE FROM laundry.tickets WHERE id = $1;
