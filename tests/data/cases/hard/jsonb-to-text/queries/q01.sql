SELECT id FROM d WHERE body=$1;
