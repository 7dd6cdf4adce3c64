INSERT INTO seeds.packets VALUES (9, 'LOT-1', 1) ON CONFLICT ON CONSTRAINT packets_lot_key DO UPDATE SET grams = excluded.grams;
