SELECT setval(pg_get_serial_sequence('repair_jobs', 'job_no'), $1);
