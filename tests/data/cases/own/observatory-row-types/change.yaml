operation: rename_column
table: sky.stars
column: mag
to: magnitude
