UPDATE seeds.lots SET id = id + 100 WHERE variety = $1;
