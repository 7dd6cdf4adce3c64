SELECT id, count(*) OVER (PARTITION BY field, has_power::boolean) AS alike FROM pitches;
