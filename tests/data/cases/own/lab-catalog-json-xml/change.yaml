operation: rename_column
table: lab.samples
column: ph
to: acidity
