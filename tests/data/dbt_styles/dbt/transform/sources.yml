sources:
- name: app
  schema: shop
  tables:
  - name: purchases   # not the table's name
    identifier: orders
    columns:
    - name: total
      data_tests:
      - not_null

  # A view in the database.
  - name: paid
- name: regional
  schema: "{{ 'shop' if target.name == 'prod' else 'shop_dev' }}"
  tables:
  - name: orders
models:
- name: labelled
  columns:
  - name: label
    data_tests: [not_null]
