"""The SQL of a column change in two steps: first add the new form, later remove the old."""
