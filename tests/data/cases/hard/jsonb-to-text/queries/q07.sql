SELECT jsonb_build_object('b',body) FROM d;
