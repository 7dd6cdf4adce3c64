also_found:
  trigger:kennel.dogs.note_weight:
    effect: changes
    because: It runs kennel.note_field, which changes.
  trigger:kennel.dogs.release:
    effect: breaks
    because: It runs kennel.release, which breaks.
  trigger:kennel.dogs.track:
    effect: breaks
    because: It runs kennel.track, which breaks.
