INSERT INTO d VALUES (3,'c',jsonb_build_object('a',1));
