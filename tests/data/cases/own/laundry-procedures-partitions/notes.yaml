also_found:
  trigger:laundry.jobs_west.queue:
    effect: breaks
    because: It runs laundry.queue, which breaks.
