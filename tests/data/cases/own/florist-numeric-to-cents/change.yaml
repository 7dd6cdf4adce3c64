operation: change_type
table: shop.bouquets
column: price
to: integer
using: (price * 100)::integer
