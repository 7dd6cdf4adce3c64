UPDATE laundry.jobs SET shop = 'west' WHERE id = 1;
