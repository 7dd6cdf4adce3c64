"""The effect on each kind of consumer: a query, a view, a function, a trigger."""
