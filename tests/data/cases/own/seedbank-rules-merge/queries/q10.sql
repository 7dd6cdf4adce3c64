DELETE FROM seeds.arrivals a USING seeds.packets p WHERE p.id = a.id RETURNING p.*;
