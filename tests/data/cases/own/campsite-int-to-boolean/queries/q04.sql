SELECT id, field FROM pitches ORDER BY has_power::boolean DESC, nightly;
