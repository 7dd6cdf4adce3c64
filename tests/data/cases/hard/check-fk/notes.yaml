verdict: review_required
also_found:
  column:public.b.ends:
    effect: changes
    because: A stored value has a time of day, which a date loses.
  constraint:public.b.b_check:
    effect: changes
    because: A date is compared as midnight, so an end on the day of the start no longer passes.
