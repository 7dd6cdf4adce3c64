SELECT * FROM museum.search(p_title => 'Fake Vase');
