operation: drop_column
table: public.repair_jobs
column: job_no
