also_found:
  trigger:cinema.notices.stamp:
    effect: breaks
    because: It runs cinema.stamp, which breaks.
  trigger:cinema.screenings.copy_down:
    effect: breaks
    because: It runs cinema.copy_down, which breaks.
