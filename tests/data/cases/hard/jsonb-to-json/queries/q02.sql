SELECT id FROM d WHERE body->>'type'=$1;
