INSERT INTO ev(id,name,at) VALUES (8,'x',$1);
