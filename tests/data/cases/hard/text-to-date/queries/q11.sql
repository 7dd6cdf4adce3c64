INSERT INTO b VALUES (4,current_date,'x');
