verdict: review_required
also_found:
  column:public.rides.device_id:
    effect: unknown
    because: The conversion may lose or refuse values, and a dump has no source to count them in.
  trigger:public.rides.flag_short_ride:
    effect: breaks
    because: It runs public.flag_short_ride, which breaks.
