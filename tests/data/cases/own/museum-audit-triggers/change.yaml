operation: drop_column
table: museum.artworks
column: insured_value
