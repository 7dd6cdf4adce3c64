needs:
  postgresql: 15
  because: MERGE
