verdict: review_required
out_of_reach:
- function:public.kg_label
also_found:
  column:public.bins.weight_kg:
    effect: unknown
    because: The conversion may lose or refuse values, and a dump has no source to count them in.
