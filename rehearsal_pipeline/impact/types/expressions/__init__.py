"""Evaluate a statement's expressions on edge values, with the old type and the new."""
