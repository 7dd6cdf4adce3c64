SELECT id, 'power=' || has_power AS tag FROM pitches;
