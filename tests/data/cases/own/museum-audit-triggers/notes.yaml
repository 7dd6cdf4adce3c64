out_of_reach:
- function:museum.round_cover
also_found:
  trigger:museum.artworks.journal_artwork:
    effect: changes
    because: It runs museum.journal_row, which changes.
  trigger:museum.artworks.keep_removed:
    effect: breaks
    because: It runs museum.keep_removed, which breaks.
  trigger:museum.offers.accept_offer:
    effect: changes
    because: It runs museum.accept_offer, which changes.
