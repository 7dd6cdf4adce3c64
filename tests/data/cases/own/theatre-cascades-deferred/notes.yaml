also_found:
  trigger:theatre.box_office.reseat:
    effect: breaks
    because: It runs theatre.reseat, which breaks.
  trigger:theatre.shows.fits:
    effect: breaks
    because: It runs theatre.fits, which breaks.
  trigger:theatre.tickets.free_seats:
    effect: breaks
    because: It runs theatre.free_seats, which breaks.
