functions:
  apiary.open_round:
  - SELECT apiary.open_round()
  apiary.next_mark:
  - SELECT apiary.next_mark(apiary.open_round())
  apiary.stage:
  - SELECT apiary.stage()
  apiary.staged_marks:
  - SELECT apiary.staged_marks()
  apiary.first_mark:
  - SELECT apiary.report()
  apiary.report:
  - SELECT apiary.report()
  apiary.mark_of:
  - SELECT apiary.mark_of(h) FROM apiary.hives h
  apiary.try_add:
  - SELECT apiary.try_add(7, NULL)
  apiary.pick:
  - SELECT apiary.pick('Test Field', true)
  apiary.successions:
  - SELECT apiary.successions()
parameters:
  q04:
  - 7
  - null
