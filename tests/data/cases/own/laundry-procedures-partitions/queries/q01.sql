CALL laundry.finish(1);
