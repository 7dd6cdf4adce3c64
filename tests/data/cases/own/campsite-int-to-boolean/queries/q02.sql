SELECT id FROM pitches WHERE has_power = '1';
