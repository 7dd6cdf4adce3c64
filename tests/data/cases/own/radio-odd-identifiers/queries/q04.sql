SELECT "User" AS "user" /* "user" /* nested */ */ FROM "Radio Desk"."Play List" ORDER BY "user";
