"""Generated rows, for tables that the source leaves empty."""
