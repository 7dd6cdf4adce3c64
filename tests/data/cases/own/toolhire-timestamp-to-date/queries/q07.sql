SELECT date_trunc('month', due_at) AS month, count(*) FROM hire.rentals GROUP BY 1;
