SELECT p.plant, g.percent FROM seed.packets p JOIN seed.germination g ON g.lot_code = p.lot_code;
