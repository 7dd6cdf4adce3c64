verdict: review_required
