SELECT id FROM p WHERE tags[3] > '20';
