"""Change a column's type online, through a shadow column that then takes its name."""
