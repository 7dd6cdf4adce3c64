needs:
  postgresql: 15
  because: MERGE
out_of_reach:
- view:toll.old_lane_use
also_found:
  index:toll.passages.passages_once:
    effect: changes
    because: It is dropped along with the column.
