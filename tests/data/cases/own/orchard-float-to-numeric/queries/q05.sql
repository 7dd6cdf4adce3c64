SELECT variety, percentile_cont(0.5) WITHIN GROUP (ORDER BY weight_kg) AS median_kg FROM bins GROUP BY variety;
