SELECT id FROM dairy.batches WHERE best_before BETWEEN '2024-04-19' AND '2024-04-22' ORDER BY best_before;
