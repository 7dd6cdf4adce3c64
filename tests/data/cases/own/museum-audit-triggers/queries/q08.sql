DELETE FROM museum.offers WHERE title = $1;
