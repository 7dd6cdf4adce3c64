"""Reading and writing DataHub: a server, or its metadata files."""
