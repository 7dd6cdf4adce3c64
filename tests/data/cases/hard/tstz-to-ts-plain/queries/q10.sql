SELECT id FROM ev WHERE (at AT TIME ZONE 'America/New_York')::date='2024-03-02';
