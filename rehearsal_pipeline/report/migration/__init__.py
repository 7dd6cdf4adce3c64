"""A team's own migration as its reviewer reads it: the script, its locks and its way back."""
