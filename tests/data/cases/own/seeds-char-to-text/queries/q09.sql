SELECT id, octet_length(lot_code) AS bytes FROM seed.packets;
