"""Run a script, and observe what it locks, scans and rewrites."""
