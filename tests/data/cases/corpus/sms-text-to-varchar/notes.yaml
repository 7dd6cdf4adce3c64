verdict: review_required
also_found:
  column:sms.messages.sender:
    effect: unknown
    because: The conversion may lose or refuse values, and a dump has no source to count them in.
  trigger:sms.brands.welcome:
    effect: breaks
    because: It runs sms.welcome, which breaks.
