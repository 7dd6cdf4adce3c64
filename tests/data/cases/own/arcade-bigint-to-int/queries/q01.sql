SELECT player, arcade.badge(score) FROM arcade.plays;
