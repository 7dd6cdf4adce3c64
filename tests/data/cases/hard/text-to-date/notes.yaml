verdict: review_required
also_found:
  column:public.b.born:
    effect: unknown
    because: The conversion may lose or refuse values, and a dump has no source to count them in.
