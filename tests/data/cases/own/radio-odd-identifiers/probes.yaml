functions:
  Radio Desk.Who's On:
  - SELECT "Radio Desk"."Who's On"(1)
  Radio Desk.guest:
  - SELECT "Radio Desk".guest(1)
  Radio Desk.atomic_host:
  - SELECT "Radio Desk".atomic_host(1)
parameters:
  q05:
  - host%
