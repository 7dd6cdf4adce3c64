"""The SQL that operations share: the view, dual-write, and rebuilding what a contract drops."""
