SELECT body->>'type' FROM d;
