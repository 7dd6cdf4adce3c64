operation: rename_column
table: cinema.films
column: rating
to: certificate
