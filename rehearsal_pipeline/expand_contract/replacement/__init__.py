"""Expanding for a key that another replaces: a view, the bridge, looks the old key up."""
