"""Find or install the programs that Rehearsal runs."""
