SELECT * FROM museum.search(p_min => $1);
