SELECT id, count(*) OVER (ORDER BY best_before RANGE BETWEEN interval '7 days' PRECEDING AND CURRENT ROW) AS close_by
FROM dairy.batches WHERE best_before - made_on < 30;
