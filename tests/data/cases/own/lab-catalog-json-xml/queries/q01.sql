SELECT count(*) FROM information_schema.columns WHERE table_schema = 'lab' AND table_name = $1;
