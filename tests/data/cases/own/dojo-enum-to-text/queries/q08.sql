SELECT "id", "name" FROM "dojo"."students" WHERE "belt" = CAST($1::text AS "dojo"."belt");
