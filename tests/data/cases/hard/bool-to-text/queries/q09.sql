SELECT concat(name,flag) FROM u;
