functions:
  vet.fits_on_record:
  - SELECT vet.fits_on_record('Rex')
  - SELECT vet.fits_on_record('Captain Fluffington')
  vet.log_rename:
  - UPDATE vet.pets SET name = 'Gherkin' WHERE id = 2
  vet.pets_of:
  - SELECT * FROM vet.pets_of(1)
parameters:
  q01:
  - '%i%'
  q02:
  - Crumpet
  - 1
  q03:
  - 1
  - Pickle
  - ferret
  q04:
  - 1
