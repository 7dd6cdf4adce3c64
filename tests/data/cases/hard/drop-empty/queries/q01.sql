SELECT x FROM t AS q(i,j,x);
