SELECT U&"\0075ser" FROM "Radio Desk"."Play List";
