SELECT id FROM ev WHERE at::date='2024-03-02';
