SELECT id, md5(a::text) AS fingerprint FROM museum.artworks a ORDER BY id;
