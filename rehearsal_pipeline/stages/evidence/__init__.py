"""Stage `evidence`: the schema, the consumers, the owners, and what is missing."""
