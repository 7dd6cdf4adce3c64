SELECT "repair_jobs"."ref" FROM "repair_jobs" WHERE "repair_jobs"."barcode" = $1 LIMIT 1;
