"""Stage `request`: what the engineer asks for."""
