"""The source database, which is only ever read."""
