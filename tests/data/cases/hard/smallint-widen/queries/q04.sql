SELECT nm(id) FROM par;
