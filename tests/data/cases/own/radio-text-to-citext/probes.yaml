functions:
  radio.handles_in:
  - SELECT * FROM radio.handles_in('York')
  radio.town_of:
  - SELECT radio.town_of('NightOwl')
  - SELECT radio.town_of('nightowl')
parameters:
  q01:
  - nightowl
  q02:
  - NIGHTOWL
  q05:
  - BassHead
  - Leeds
