verdict: review_required
also_found:
  column:hooks.deliveries.payload:
    effect: changes
    because: jsonb does not keep the text of the stored json values.
