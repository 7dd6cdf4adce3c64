SELECT ferry.lookup(id) FROM ferry.sailings;
