SELECT id, user IS NOT NULL AS signed_in FROM "Radio Desk"."Play List";
