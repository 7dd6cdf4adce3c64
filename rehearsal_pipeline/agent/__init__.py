"""`rehearsal mcp`: Rehearsal as tools for a coding agent."""
