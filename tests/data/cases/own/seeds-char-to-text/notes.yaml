also_found:
  trigger:seed.packets.archive:
    effect: changes
    because: It runs seed.archive, which changes.
