SELECT d.model, sum(r.metres) FROM rides r JOIN devices d ON d.id = r.device_id GROUP BY d.model;
