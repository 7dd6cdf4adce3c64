"""The change itself: its column, and what it does to the schema."""
