"""Helpers, fixtures and stand-in servers that the tests share."""
