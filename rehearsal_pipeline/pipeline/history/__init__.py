"""`rehearsal check` on a folder of migrations."""
