SELECT product, best_before FROM dairy.batches_2019 UNION ALL SELECT product, best_before FROM dairy.batches;
