SELECT name||' '||born FROM b;
