functions:
  cellar.count_grape:
  - SELECT cellar.count_grape('Aubert', 'syrah')
  cellar.current_makers:
  - SELECT * FROM cellar.current_makers()
  cellar.dump:
  - SELECT cellar.dump('archive.barrels')
  - SELECT cellar.dump('cellar.barrels')
  cellar.export_header:
  - SELECT cellar.export_header()
  cellar.litres_by_maker:
  - SELECT cellar.litres_by_maker('Aubert')
  cellar.retire:
  - SELECT cellar.retire(1)
  cellar.retired_makers:
  - SELECT * FROM cellar.retired_makers()
  cellar.row_count:
  - SELECT cellar.row_count('cellar.barrels')
  - SELECT cellar.row_count('archive.barrels')
  cellar.search:
  - SELECT * FROM cellar.search('syrah')
  - SELECT * FROM cellar.search('syrah', 'Marchand')
  cellar.set_maker:
  - SELECT cellar.set_maker(3, 'Aubert')
  cellar.top_up:
  - SELECT cellar.top_up(2)
parameters: {}
