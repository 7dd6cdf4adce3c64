"""Read what is inside a statement or a function body."""
