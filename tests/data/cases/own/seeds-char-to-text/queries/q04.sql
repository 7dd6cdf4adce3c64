SELECT lot_code || '/' || plant AS label, length(lot_code) AS size FROM seed.packets;
