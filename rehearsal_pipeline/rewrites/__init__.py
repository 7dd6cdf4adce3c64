"""Write the safe form of a migration, and its way back."""
