SELECT rider, min(device_id) AS any_device FROM rides GROUP BY rider;
