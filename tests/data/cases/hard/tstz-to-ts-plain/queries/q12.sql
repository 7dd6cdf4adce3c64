SELECT id, at - lag(at) OVER (ORDER BY at) FROM ev;
