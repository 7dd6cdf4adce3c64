check_failed:
- given:
    what: The rollback loses or changes rows of
    faults:
    - shop.orders
    - shop.carts
    total: 7
  says: 'The rollback loses or changes rows of: shop.orders; shop.carts; and 5 more.'
about:
- given:
    subject: query:report
    what: It fails.
  says: 'query:report: It fails'
