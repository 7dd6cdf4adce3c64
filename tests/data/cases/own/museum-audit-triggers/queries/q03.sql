DELETE FROM museum.artworks WHERE room = $1;
