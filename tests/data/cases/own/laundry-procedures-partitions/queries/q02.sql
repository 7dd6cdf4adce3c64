CALL laundry.recount(1);
