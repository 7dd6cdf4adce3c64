"""Edit the consumers that a change affects, and prove each edit by running it."""
