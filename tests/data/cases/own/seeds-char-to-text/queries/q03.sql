SELECT plant FROM seed.packets WHERE lot_code LIKE '%07';
