SELECT to_jsonb(s) ->> $1 FROM lab.samples s;
