"""PostgreSQL's own reading of a statement, as a query tree."""
