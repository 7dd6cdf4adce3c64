SELECT "user".id, "user"."a.b" FROM "Radio Desk"."Play List" "user";
