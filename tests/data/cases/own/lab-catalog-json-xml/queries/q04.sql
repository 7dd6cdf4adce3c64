SELECT indexdef FROM pg_indexes WHERE schemaname = 'lab' AND tablename = 'samples';
