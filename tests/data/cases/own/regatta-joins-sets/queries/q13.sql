SELECT pier FROM regatta.berths h WHERE EXISTS (SELECT FROM regatta.boats WHERE club = h.club AND length_m > $1);
