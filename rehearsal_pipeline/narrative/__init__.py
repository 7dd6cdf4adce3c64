"""An optional summary in plain prose, from a language model that the user configures."""
