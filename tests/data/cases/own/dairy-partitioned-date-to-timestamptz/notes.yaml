verdict: review_required
out_of_reach:
- view:dairy.old_stock
