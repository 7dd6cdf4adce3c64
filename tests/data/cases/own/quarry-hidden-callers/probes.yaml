functions:
  quarry.weight:
  - SELECT quarry.weight(1)
  quarry.heavier:
  - SELECT quarry.heavier(l, 1) FROM quarry.loads l
  quarry.add_load:
  - SELECT quarry.add_load(0, l) FROM quarry.loads l
  quarry.haul:
  - SELECT quarry.haul(l) FROM quarry.loads l
  quarry.to_int:
  - SELECT quarry.to_int(l) FROM quarry.loads l
parameters:
  q01:
  - Driver Two
