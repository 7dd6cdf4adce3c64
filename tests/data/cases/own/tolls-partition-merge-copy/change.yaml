operation: drop_column
table: toll.passages
column: lane
