operation: change_type
table: pod.episodes
column: runtime
to: interval
using: runtime * interval '1 second'
