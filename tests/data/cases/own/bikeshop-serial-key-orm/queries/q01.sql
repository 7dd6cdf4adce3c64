INSERT INTO "estimates" ("bike") VALUES ($1) RETURNING "estimates"."job_no";
