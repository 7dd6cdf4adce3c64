functions:
  lab.has_column:
  - SELECT lab.has_column('lab.samples', 'ph')
  lab.blanks:
  - SELECT lab.blanks()
parameters:
  q01:
  - samples
  q02:
  - lab
  - samples
  q09:
  - ph
