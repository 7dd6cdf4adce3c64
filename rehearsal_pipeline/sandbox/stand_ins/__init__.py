"""Stand-ins for what a hosting platform provides, and a project's own SQL leaves out."""
