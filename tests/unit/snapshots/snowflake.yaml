snowflake_counted:
- given:
    column: TOTAL
    failing: 2
    lossy: 1500
    nulls: 30
    rows: 12000
    table: SALES.SHOP.ORDERS
  says: On Snowflake, SALES.SHOP.ORDERS has 12,000 rows that the role can see, and TOTAL is NULL in 30.
    Of its values, 2 would fail and 1,500 would lose precision.
- given:
    column: TOTAL
    failing: 0
    lossy: null
    nulls: 0
    rows: 1
    table: SALES.SHOP.ORDERS
  says: On Snowflake, SALES.SHOP.ORDERS has 1 row that the role can see, and TOTAL is NULL in 0. Of its
    values, 0 would fail.
- given:
    column: TOTAL
    failing: null
    lossy: null
    nulls: 0
    rows: 0
    table: SALES.SHOP.ORDERS
  says: On Snowflake, SALES.SHOP.ORDERS has 0 rows that the role can see, and TOTAL is NULL in 0.
snowflake_uncounted:
- given:
    table: sales.shop.orders
  says: Nothing was counted in sales.shop.orders on Snowflake.
snowflake_not_listed:
- says: '`snowflake.tables` does not list it.'
snowflake_denied:
- says: The policy does not allow that table.
snowflake_no_database:
- says: The catalog does not name its database.
snowflake_hidden:
- says: The table or the column does not exist, or the role may not read it.
snowflake_ambiguous:
- says: Several tables or columns have that name, in different letter case.
snowflake_using:
- says: Values that fail or lose precision were not counted, since `using` is never run there.
snowflake_no_conversion:
- given:
    new: integer
    old: VARIANT
  says: Values that fail or lose precision were not counted, since Rehearsal cannot express the conversion
    from VARIANT to integer there.
snowflake_no_loss:
- given:
    new: float
    old: TEXT
  says: Values that lose precision were not counted, since Rehearsal cannot express that from TEXT to
    float.
values_unproven_elsewhere:
- given:
    column: total
    new_type: numeric(9,2)
  says: Some values of total may not fit numeric(9,2). A count in a warehouse can find such values, but
    cannot rule them out.
