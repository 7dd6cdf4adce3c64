name: styles
profile: styles
config-version: 2
model-paths: [transform]
test-paths: [checks]
vars:
  raw_table: shop.orders
