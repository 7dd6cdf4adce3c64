functions:
  sky.from_doc:
  - 'SELECT sky.from_doc(''{"id": 1, "mag": 3}'')'
parameters:
  q05:
  - 2
