SELECT plant FROM seed.packets WHERE lot_code = 'KA21    ';
