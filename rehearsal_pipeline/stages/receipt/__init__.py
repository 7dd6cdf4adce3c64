"""Stage `receipt`: whether what was deployed is what was proven."""
