SELECT json_agg(json_build_object('ride', id, 'device', device_id) ORDER BY id) FROM rides;
