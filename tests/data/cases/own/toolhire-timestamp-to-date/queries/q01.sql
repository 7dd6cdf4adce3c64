SELECT due_at::date AS day, count(*) FROM hire.rentals GROUP BY 1 ORDER BY 1;
