UPDATE laundry.tickets SET stage = $2 WHERE id = $1;
