operation: rename_column
table: apiary.hives
column: queen
to: queen_mark
