functions:
  apiary.first_mark:
  - SELECT apiary.report()
  apiary.mark_of:
  - SELECT apiary.mark_of(h) FROM apiary.hives h
  apiary.next_mark:
  - SELECT apiary.next_mark(apiary.open_round())
  apiary.open_round:
  - SELECT apiary.open_round()
  - DO $$ DECLARE c refcursor := apiary.open_round(); r record; BEGIN FETCH c INTO
    r; UPDATE apiary.nucs SET site = to_jsonb(r)::text; END $$
  apiary.pick:
  - SELECT apiary.pick('Test Field', true)
  apiary.report:
  - SELECT apiary.report()
  apiary.stage:
  - SELECT apiary.stage()
  apiary.staged_marks:
  - SELECT apiary.staged_marks()
  apiary.successions:
  - SELECT apiary.successions()
  apiary.try_add:
  - SELECT apiary.try_add(7, NULL)
parameters:
  q04:
  - 7
  - null
