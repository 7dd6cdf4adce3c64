"""Read dumps and migration files."""
