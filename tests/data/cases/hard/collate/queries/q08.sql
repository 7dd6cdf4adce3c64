SELECT count(DISTINCT lower(name)) FROM c;
