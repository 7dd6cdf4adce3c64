older_answers:
  before: 14
  because: Extracting the hour of a date gave 0, and is now an error.
  consumers:
    query:q07: changes
verdict: review_required
also_found:
  column:public.ev.at:
    effect: changes
    because: A stored value has a time of day, which a date loses.
  constraint:public.ev.ev_u_at_key:
    effect: changes
    because: Two times on one day become duplicates.
