"""Counts on Snowflake, which is only ever read."""
