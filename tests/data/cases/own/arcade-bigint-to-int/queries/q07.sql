SELECT id, score - lag(score) OVER (PARTITION BY machine ORDER BY score) AS gap FROM arcade.plays;
