SELECT "user" FROM "Radio Desk"."On Now";
