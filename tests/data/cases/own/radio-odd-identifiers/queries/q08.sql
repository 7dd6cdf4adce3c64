TABLE "Radio Desk"."Play List";
