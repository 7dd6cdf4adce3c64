INSERT INTO arcade.plays (player, machine, score) SELECT player, 'classic', score FROM arcade.old_cabinet;
