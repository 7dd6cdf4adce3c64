verdict: review_required
also_found:
  column:public.s.qty:
    effect: changes
    because: The stored value '007' becomes 7.
