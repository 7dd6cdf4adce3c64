SELECT product, best_before - made_on AS shelf_life FROM dairy.batches_hill;
