also_found:
  constraint:quarry.trips.trips_load_id_check:
    effect: breaks
    because: It calls quarry.weight, which breaks.
  default:quarry.quotes.basis:
    effect: breaks
    because: It calls quarry.weight, which breaks.
  policy:quarry.permits.light_only:
    effect: breaks
    because: It calls quarry.weight, which breaks.
