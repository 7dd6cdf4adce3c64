SELECT id, metres FROM rides WHERE device_id = '3f2b8c1e-5a47-4d09-9b6e-0c1d2e3f4a5b' ORDER BY id;
