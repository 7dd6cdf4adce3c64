SELECT "repair_jobs".* FROM "repair_jobs" WHERE "repair_jobs"."ref" = $1 LIMIT $2;
