operation: change_type
table: dairy.batches
column: best_before
to: timestamptz
