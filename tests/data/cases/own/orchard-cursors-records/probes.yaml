functions:
  orchard.cursor_total:
  - SELECT orchard.cursor_total(1)
  orchard.fetch_by_position:
  - SELECT orchard.fetch_by_position()
  orchard.reused_record:
  - SELECT orchard.reused_record()
  orchard.heaviest:
  - SELECT orchard.heaviest()
  orchard.as_forecast:
  - SELECT orchard.as_forecast()
  orchard.typed_zero:
  - SELECT orchard.typed_zero()
  orchard.twice:
  - SELECT orchard.twice(2)
  orchard.describe:
  - SELECT orchard.describe(1, 'name')
  - SELECT orchard.describe(1, 'weight')
  orchard.shadowed:
  - SELECT orchard.shadowed()
parameters:
  q05:
  - 1
