"""`rehearsal check --fix`: write a safe form as its tool needs it."""
