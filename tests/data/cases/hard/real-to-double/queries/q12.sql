UPDATE m SET lim=v;
