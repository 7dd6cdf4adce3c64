INSERT INTO repair_queue (device, reason) SELECT DISTINCT device_id, 'long ride' FROM rides WHERE metres > $1;
