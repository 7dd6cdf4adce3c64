"""SSH signatures."""
