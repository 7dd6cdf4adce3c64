SELECT name FROM c;
