"""A down script, derived from what a migration changed, and offered once it has held."""
