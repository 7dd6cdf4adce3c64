SELECT sum(weight) FROM w;
