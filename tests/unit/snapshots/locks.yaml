rewrites_table:
- given:
    table: shop.orders
  says: rewrites shop.orders
scans_table:
- given:
    table: shop.orders
  says: scans shop.orders
builds_index:
- given:
    index: shop.orders_total
  says: builds the index shop.orders_total
rebuilds_index:
- given:
    index: shop.orders_total
  says: rebuilds the index shop.orders_total
updates_in_batches:
- says: updates the rows in batches
