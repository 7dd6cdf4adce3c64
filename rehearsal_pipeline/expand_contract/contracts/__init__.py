"""The contract steps that follow a view, and the plan that is written from any contract step."""
