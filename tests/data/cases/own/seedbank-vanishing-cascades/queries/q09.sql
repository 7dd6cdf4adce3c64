SELECT variety, grams FROM seeds.lots JOIN seeds.stock USING (lot_code);
