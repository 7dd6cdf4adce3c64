SELECT id FROM d WHERE body @> '{"type":"x"}';
