SELECT player FROM arcade.plays GROUP BY player HAVING sum(score) / 1000 > 73;
