UPDATE "repair_jobs" SET "minutes" = $1 WHERE "repair_jobs"."ref" = $2 RETURNING "labour_cents";
