SELECT id FROM f WHERE bytes<$1;
