SELECT name||flag FROM u;
