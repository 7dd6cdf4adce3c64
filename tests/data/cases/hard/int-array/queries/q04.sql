SELECT id, cardinality(tags) FROM p;
