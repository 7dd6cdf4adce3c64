SELECT tag FROM toll.passages_2024_b WHERE lane = $1;
