column: name
operation: change_type
table: public.c
to: text COLLATE "C.utf8"
