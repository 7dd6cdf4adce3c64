operation: drop_column
table: laundry.tickets
column: express
