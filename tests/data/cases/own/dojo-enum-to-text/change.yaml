operation: change_type
table: dojo.students
column: belt
to: text
