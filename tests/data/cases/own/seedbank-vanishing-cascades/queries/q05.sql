DELETE FROM seeds.packets WHERE lot_code = $1;
