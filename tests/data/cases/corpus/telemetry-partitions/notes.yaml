needs:
  postgresql: 15
  because: column lists in publications
also_found:
  publication:readings_feed:
    effect: changes
    because: Its column list follows the rename, and a subscriber matches columns by name.
