SELECT "pitches"."id" FROM "pitches" WHERE "pitches"."has_power" = 1 LIMIT 10;
