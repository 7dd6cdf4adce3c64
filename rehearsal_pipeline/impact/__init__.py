"""Find what a change does to each consumer."""
