INSERT INTO ev(id,name) VALUES (8,'x');
