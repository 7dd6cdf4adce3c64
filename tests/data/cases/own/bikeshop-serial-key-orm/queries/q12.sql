DELETE FROM "repair_jobs" WHERE "repair_jobs"."ref" IN ($1, $2);
