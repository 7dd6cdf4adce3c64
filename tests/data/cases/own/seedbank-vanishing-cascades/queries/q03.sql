UPDATE seeds.lots SET season = $2 WHERE id = $1;
