SELECT id FROM p WHERE tags[2] > '9';
