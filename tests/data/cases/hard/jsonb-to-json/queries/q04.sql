SELECT (body->'user'->>'age')::int FROM d;
