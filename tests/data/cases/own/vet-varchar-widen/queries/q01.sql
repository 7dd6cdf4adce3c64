SELECT "pets"."id", "pets"."name", "pets"."species" FROM "vet"."pets" WHERE "pets"."name" ILIKE $1 ORDER BY "pets"."name" ASC LIMIT 20;
