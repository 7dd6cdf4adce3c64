needs:
  postgresql: 14
  because: SQL-standard function bodies
verdict: review_required
also_found:
  column:pod.episodes.runtime:
    effect: unknown
    because: The conversion may lose or refuse values, and a dump has no source to count them in.
