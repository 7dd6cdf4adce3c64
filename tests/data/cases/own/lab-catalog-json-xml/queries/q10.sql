SELECT to_jsonb(s) ->> 'label' FROM lab.samples s;
