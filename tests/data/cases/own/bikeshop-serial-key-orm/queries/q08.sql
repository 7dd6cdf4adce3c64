SELECT COUNT(*) AS "__count" FROM "repair_jobs" WHERE EXISTS (SELECT U0.* FROM "repair_jobs" U0 WHERE U0."minutes" > "repair_jobs"."minutes");
