SELECT p.user FROM "Radio Desk"."Play List" p ORDER BY 1;
