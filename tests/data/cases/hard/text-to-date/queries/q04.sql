SELECT id FROM b WHERE born=$1;
