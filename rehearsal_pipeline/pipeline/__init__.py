"""What drives the stages: `check` in memory, and stored changes behind their gates."""
