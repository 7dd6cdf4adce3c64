SELECT id FROM dairy.batches_vale WHERE best_before <@ daterange('2024-04-01', '2024-05-01');
