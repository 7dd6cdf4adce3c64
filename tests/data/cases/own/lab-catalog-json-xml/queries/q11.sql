SELECT id FROM lab.samples s WHERE jsonb_path_exists(to_jsonb(s), '$.ph ? (@ > 6)');
