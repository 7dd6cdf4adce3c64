UPDATE museum.artworks SET room = $2 WHERE id = $1 RETURNING id, revision;
