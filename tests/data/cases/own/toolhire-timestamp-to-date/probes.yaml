functions:
  hire.due_day:
  - SELECT hire.due_day(1)
  hire.hours_late:
  - SELECT hire.hours_late(2, '2024-05-07 10:00')
  hire.notify_extension:
  - UPDATE hire.rentals SET due_at = '2024-06-09' WHERE id = 3
parameters:
  q08:
  - 4
  - saw
  - 2024-05-21 10:00
  q10:
  - 2
  - 2024-05-07 10:00
