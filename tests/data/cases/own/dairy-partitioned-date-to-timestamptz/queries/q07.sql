SELECT date_trunc('week', best_before) AS week, count(*) FROM dairy.batches GROUP BY 1;
