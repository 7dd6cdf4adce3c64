operation: rename_column
table: quarry.loads
column: tonnes
to: net_tonnes
