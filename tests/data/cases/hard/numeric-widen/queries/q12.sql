INSERT INTO inv_old(id) VALUES (9);
