"""Expanding by a second column, which triggers keep equal to the first."""
