SELECT 'é☃ user', "Radio Desk"."Play List"."user" FROM "Radio Desk"."Play List" WHERE "user" LIKE $1;
