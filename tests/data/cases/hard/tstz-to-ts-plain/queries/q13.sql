SELECT id FROM ev WHERE at <@ tstzrange('2024-03-01','2024-04-01');
