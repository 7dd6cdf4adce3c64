operation: change_type
table: hire.rentals
column: due_at
to: date
