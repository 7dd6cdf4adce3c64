SELECT id FROM d WHERE (body->>'n')::numeric>1;
