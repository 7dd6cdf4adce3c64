SELECT machine, round(avg(score), 1) AS typical FROM arcade.plays GROUP BY machine;
