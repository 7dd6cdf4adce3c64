verdict: review_required
out_of_reach:
- function:arcade.badge
also_found:
  column:arcade.plays.score:
    effect: unknown
    because: The conversion may lose or refuse values, and a dump has no source to count them in.
