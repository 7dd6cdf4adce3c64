INSERT INTO arch(id,doc) SELECT id,to_jsonb(ev) FROM ev;
