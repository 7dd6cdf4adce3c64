needs:
  postgresql: 14
  because: SQL-standard function bodies
