SELECT qual FROM pg_policies WHERE schemaname = 'cinema';
