INSERT INTO arcade.plays (player, machine, score) VALUES ('bee', 'racer', 4800)
ON CONFLICT (player, machine) DO UPDATE SET score = greatest(plays.score, EXCLUDED.score);
