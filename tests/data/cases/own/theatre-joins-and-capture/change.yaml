operation: drop_column
table: public.castings
column: season
