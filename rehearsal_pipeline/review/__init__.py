"""`rehearsal review`: the pages where an owner reads a change and signs it."""
