SELECT museum.total('sale');
