SELECT (ROW(s.*)::sky.reading).mag FROM sky.stars s;
