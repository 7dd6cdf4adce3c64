SELECT "user" FROM "Radio Desk"."Play List" "user";
