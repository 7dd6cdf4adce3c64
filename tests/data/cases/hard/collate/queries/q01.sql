SELECT lower(name) FROM c;
