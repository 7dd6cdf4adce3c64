UPDATE dairy.batches SET best_before = best_before + 3 WHERE id = $1;
