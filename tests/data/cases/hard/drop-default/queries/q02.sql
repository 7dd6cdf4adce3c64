SELECT count(d) FROM doc d;
