SELECT count(*) FROM arcade.everyone();
