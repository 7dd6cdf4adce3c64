SELECT rides.id AS rides_id, rides.device_id AS rides_device_id FROM rides WHERE rides.rider = $1;
