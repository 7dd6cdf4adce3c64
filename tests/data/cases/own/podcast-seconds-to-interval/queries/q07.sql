UPDATE pod.episodes SET runtime = 95 WHERE id = $1;
