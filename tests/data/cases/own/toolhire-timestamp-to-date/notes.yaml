older_answers:
  before: 14
  because: Extracting the hour of a date gave 0, and is now an error.
  consumers:
    query:q03: changes
verdict: review_required
also_found:
  column:hire.rentals.due_at:
    effect: changes
    because: A stored value has a time of day, which a date loses.
  trigger:hire.rentals.notify_extension:
    effect: changes
    because: It has to be dropped before the type can change.
