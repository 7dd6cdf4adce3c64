verdict: review_required
also_found:
  column:public.w.weight:
    effect: unknown
    because: The conversion may lose or refuse values, and a dump has no source to count them in.
