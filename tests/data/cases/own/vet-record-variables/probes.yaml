functions:
  vet.cage_label:
  - SELECT vet.cage_label(1)
  vet.code_or_unknown:
  - SELECT vet.code_or_unknown(1)
  - SELECT vet.code_or_unknown(9)
  vet.collar_tag:
  - SELECT vet.collar_tag(1)
  vet.first_in_queue:
  - SELECT vet.first_in_queue()
  vet.heavier_than:
  - SELECT * FROM vet.heavier_than(2)
  vet.issuer:
  - SELECT vet.issuer(' 985-001')
  vet.owner_lookup:
  - SELECT vet.owner_lookup('985-002')
  vet.record_feed:
  - SELECT vet.record_feed(1, 0.5)
  vet.scan_report:
  - SELECT * FROM vet.scan_report()
  vet.travel_card:
  - SELECT vet.travel_card(1, false)
  - SELECT vet.travel_card(1, true)
  vet.ward_for:
  - SELECT vet.ward_for(2)
  vet.ward_sheet:
  - SELECT * FROM vet.ward_sheet()
parameters:
  q01:
  - 2
  q02:
  - 1
