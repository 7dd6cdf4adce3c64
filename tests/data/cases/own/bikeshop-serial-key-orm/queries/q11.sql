INSERT INTO "repair_jobs" ("ref", "bike") VALUES ($1, $2) ON CONFLICT ("ref") DO UPDATE SET "bike" = EXCLUDED."bike" RETURNING *;
