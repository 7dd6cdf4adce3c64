SELECT player, score FROM arcade.plays UNION ALL SELECT player, score FROM arcade.old_cabinet;
