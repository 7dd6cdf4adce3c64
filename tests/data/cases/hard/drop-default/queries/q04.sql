SELECT m.id FROM memo m WHERE EXISTS (SELECT * FROM doc d WHERE d.id=m.id);
