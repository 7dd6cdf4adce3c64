UPDATE laundry.tickets SET customer = $2 WHERE id = $1 RETURNING stage, pieces;
