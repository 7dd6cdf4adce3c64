SELECT museum.cover_of('museum.exhibits');
