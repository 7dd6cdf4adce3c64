SELECT born::date FROM b;
