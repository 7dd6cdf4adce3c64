DELETE FROM rides WHERE device_id = '';
