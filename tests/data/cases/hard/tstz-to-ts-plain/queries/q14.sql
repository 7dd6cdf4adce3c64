SELECT d::date, count(id) FROM generate_series('2024-03-01'::date,'2024-03-03','1 day') d LEFT JOIN ev ON at::date=d::date GROUP BY 1;
