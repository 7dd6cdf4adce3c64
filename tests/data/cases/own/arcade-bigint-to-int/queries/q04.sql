SELECT player FROM arcade.plays WHERE score * 1000 > 50000000;
