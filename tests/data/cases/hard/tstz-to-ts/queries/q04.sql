INSERT INTO ev(id,name) VALUES (7,'x');
