"""Judge what a change does to each consumer, and patch those it affects."""
