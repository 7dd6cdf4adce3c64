INSERT INTO theatre.box_office (id, title, seat) VALUES (3, 'Dummy Opera', 'B1') RETURNING seat;
