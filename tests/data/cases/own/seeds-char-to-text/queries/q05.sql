SELECT concat(lot_code, plant) AS label FROM seed.packets;
