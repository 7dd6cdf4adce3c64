verdict: review_required
out_of_reach:
- function:public.big
also_found:
  column:public.p.price:
    effect: unknown
    because: The conversion may lose or refuse values, and a dump has no source to count them in.
