"""Rules and risk."""
