verdict: review_required
also_found:
  column:shop.bouquets.price:
    effect: unknown
    because: The conversion may lose or refuse values, and a dump has no source to count them in.
  trigger:shop.bouquets.keep_history:
    effect: changes
    because: It runs shop.keep_history, which changes.
