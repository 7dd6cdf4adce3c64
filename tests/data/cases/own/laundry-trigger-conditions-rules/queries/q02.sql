UPDATE laundry.counter SET pieces = pieces + 1 WHERE id = $1;
