returns_columns_in_other_order:
- given:
    tables: shop.orders
  says: returns the columns of shop.orders in another order
depends_on_column_order:
- given:
    how: writes
    tables: shop.orders
  says: writes by position, so its values land in other columns once the columns of shop.orders are in
    another order
- given:
    how: pairs
    tables: shop.orders
  says: takes columns by position, so it gets other ones once the columns of shop.orders are in another
    order
- given:
    how: fills
    tables: shop.orders
  says: fills a row or variables by position, so they get other values once the columns of shop.orders
    are in another order
- given:
    how: copies
    tables: shop.orders
  says: copies columns by position, so their fields change places once the columns of shop.orders are
    in another order
- given:
    how: prints
    tables: shop.orders
  says: uses the text of a whole row, whose values change places once the columns of shop.orders are in
    another order
- given:
    how: may
    tables: shop.orders
  says: uses a whole row, which may differ once the columns of shop.orders are in another order
compares_shadow:
- given:
    column: shop.orders.id_new
  says: compares whole rows, and rows that were alike may differ in shop.orders.id_new while only some
    have it filled
