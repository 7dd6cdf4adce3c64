SELECT field, sum(has_power) AS powered FROM pitches GROUP BY field;
