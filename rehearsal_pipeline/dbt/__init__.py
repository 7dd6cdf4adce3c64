"""dbt projects, read and built by dbt itself."""
