DELETE FROM seeds.lots WHERE id = $1;
