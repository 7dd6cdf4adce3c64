UPDATE laundry.tickets SET (express, note) = (true, $2) WHERE id = $1;
