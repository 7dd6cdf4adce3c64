needs:
  postgresql: 15
  because: MERGE
also_found:
  rule:seeds.requests.amended:
    effect: changes
    because: It stores row_to_json of the row, in which the column is a key.
  rule:seeds.requests.withdrawn:
    effect: breaks
    because: It calls seeds.lot_of, which breaks.
