"""Where the two servers listen by default."""

DAGSTER_PORT, REVIEW_PORT = 3000, 3001
