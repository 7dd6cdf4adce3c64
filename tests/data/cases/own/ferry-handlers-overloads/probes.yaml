functions:
  ferry.lookup:
  - SELECT ferry.lookup(1)
  - SELECT ferry.lookup('Here-There')
  ferry.safe_price:
  - SELECT ferry.safe_price(1)
  ferry.loud_price:
  - SELECT ferry.loud_price(1)
  ferry.either_name:
  - SELECT ferry.either_name(1)
  ferry.discount:
  - SELECT ferry.discount(1)
  ferry.last_leg:
  - SELECT ferry.last_leg(1)
  ferry.staged:
  - SELECT ferry.staged()
  ferry.staged_own:
  - SELECT ferry.staged_own()
  ferry.by_route:
  - SELECT ferry.by_route()
parameters:
  q04:
  - 1
