UPDATE theatre.box_office SET seat = $1 WHERE id = $2;
