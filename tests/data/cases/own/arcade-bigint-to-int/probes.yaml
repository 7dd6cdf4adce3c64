functions:
  arcade.badge:
  - SELECT arcade.badge(5000000000)
  arcade.leaders:
  - SELECT * FROM arcade.leaders('racer')
  arcade.lifetime:
  - SELECT arcade.lifetime('bee')
  - SELECT arcade.lifetime('ace')
parameters: {}
