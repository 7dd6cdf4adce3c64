UPDATE s SET note='x' WHERE id=1;
