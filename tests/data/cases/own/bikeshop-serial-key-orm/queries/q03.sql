INSERT INTO "fitted_parts" ("job_ref", "part") VALUES ($1, $2) RETURNING "job_no";
