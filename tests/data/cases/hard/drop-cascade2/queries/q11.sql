INSERT INTO task(id,title) VALUES (9,'new') ON CONFLICT (id) DO NOTHING;
