SELECT plant FROM seed.packets WHERE lot_code LIKE 'LE%' OR lot_code = 'KA21' ORDER BY lot_code;
