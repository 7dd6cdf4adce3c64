SELECT p.player, z.name FROM arcade.plays p JOIN arcade.prizes z ON p.score >= z.score WHERE p.score < 10000000000;
