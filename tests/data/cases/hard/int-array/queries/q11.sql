SELECT id, to_jsonb(tags) FROM p;
