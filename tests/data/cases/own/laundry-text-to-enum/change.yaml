operation: change_type
table: wash.loads
column: stage
to: wash.stage
using: stage::wash.stage
