column: project_id
operation: drop_column
table: public.task
