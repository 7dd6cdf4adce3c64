operation: rename_column
table: laundry.jobs
column: state
to: stage
