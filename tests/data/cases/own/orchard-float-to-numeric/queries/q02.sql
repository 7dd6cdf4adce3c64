SELECT id, weight_kg * (1 - moisture) AS dry_kg FROM bins;
