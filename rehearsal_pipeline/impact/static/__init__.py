"""Judge SQL without rows, by how PostgreSQL resolves it before and after the change."""
