SELECT id FROM p WHERE tags && $1;
