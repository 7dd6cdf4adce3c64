needs:
  postgresql: 14
  because: an alias for JOIN ... USING
