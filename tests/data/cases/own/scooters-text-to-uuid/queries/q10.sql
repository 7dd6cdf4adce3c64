INSERT INTO rides (device_id, rider, metres) SELECT id, $1, 0 FROM devices WHERE model = $2;
