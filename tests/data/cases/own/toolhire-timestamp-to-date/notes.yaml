verdict: review_required
also_found:
  column:hire.rentals.due_at:
    effect: changes
    because: A stored value has a time of day, which a date loses.
  trigger:hire.rentals.notify_extension:
    effect: changes
    because: It has to be dropped before the type can change.
