also_found:
  constraint:radio.listeners.listeners_handle_key:
    effect: changes
    because: Two handles that differ only in letter case become duplicates.
