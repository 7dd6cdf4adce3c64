UPDATE dairy.batches_hill SET best_before = made_on + interval '36 hours' WHERE product = 'yoghurt';
