"""The application's statements: in files, in code and in logs."""
