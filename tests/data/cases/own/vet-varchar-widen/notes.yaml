also_found:
  trigger:vet.pets.log_rename:
    effect: changes
    because: It has to be dropped before the type can change.
