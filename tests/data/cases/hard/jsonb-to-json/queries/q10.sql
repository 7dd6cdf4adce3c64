INSERT INTO d(id,k) VALUES (3,'c');
