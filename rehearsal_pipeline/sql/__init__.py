"""Read and edit SQL text."""
