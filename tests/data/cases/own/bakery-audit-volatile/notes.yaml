also_found:
  trigger:bakery.batches.on_delete:
    effect: changes
    because: It runs bakery.on_delete, which changes.
  trigger:bakery.batches.on_update:
    effect: changes
    because: It runs bakery.on_update, which changes.
