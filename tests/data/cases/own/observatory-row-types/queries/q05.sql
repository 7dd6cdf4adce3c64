UPDATE sky.nights SET best.mag = $1 WHERE id = 1;
