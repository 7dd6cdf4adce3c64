INSERT INTO u(id,name) VALUES (4,'d');
