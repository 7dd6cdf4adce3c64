SELECT to_jsonb(p) FROM pitches p WHERE id = $1;
