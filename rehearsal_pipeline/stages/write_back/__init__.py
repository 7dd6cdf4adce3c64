"""Stage `write_back`: the proof goes to the catalog, and to pull requests."""
