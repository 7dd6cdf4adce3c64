"""Stage `packet`: the plan and its artifacts, frozen under one digest."""
