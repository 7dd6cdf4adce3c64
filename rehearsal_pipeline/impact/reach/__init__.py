"""Which consumers a change can reach, and by which route."""
