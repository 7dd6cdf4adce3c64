operation: rename_column
table: kennel.dogs
column: tag
to: chip_code
