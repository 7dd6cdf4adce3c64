SELECT ferry.lookup(route) FROM ferry.sailings;
