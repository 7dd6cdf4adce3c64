"""Run a consumer in the databases from before and after the change, and compare."""
