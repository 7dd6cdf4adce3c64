SELECT id FROM ev WHERE (at, at+interval '1h') OVERLAPS ('2024-03-01 10:30','2024-03-01 12:00');
