SELECT id FROM ev WHERE at > now()-interval '7 days';
