INSERT INTO "call_backs" ("phone") VALUES ($1);
