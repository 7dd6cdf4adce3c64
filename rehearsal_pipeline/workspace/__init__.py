"""A project's settings, its stored changes, and their readable copies."""
