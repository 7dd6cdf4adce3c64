"""Judge the running release against a whole migration, by what that changes in the catalog."""
