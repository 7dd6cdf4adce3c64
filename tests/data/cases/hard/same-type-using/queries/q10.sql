SELECT id FROM p WHERE price>0;
