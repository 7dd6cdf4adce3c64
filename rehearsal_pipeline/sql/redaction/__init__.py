"""Take passwords and values out of SQL."""
