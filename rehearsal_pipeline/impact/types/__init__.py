"""The rules for a change of type."""
