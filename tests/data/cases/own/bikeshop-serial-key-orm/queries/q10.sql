SELECT j.queue_pos AS job_no, j.bike FROM repair_jobs AS j ORDER BY job_no DESC LIMIT $1;
