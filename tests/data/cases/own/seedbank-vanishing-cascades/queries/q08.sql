SELECT l.id, l.variety, count(p.path) FROM seeds.lots l LEFT JOIN seeds.photos p ON p.lot_id = l.id GROUP BY l.id;
