SELECT player, sum(score) AS total FROM arcade.plays GROUP BY player;
