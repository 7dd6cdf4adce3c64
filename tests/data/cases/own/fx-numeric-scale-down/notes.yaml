verdict: review_required
also_found:
  column:fx.quotes.rate:
    effect: changes
    because: A stored rate has more than two decimal places.
  generated_column:fx.quotes.per_hundred:
    effect: breaks
    because: It has to be dropped before the type can change.
