needs:
  postgresql: 15
  because: security_invoker views
also_found:
  policy:coop.dues.standing:
    effect: breaks
    because: It calls coop.in_good_standing, which breaks.
  policy:coop.notices.active_authors:
    effect: changes
    because: It is dropped along with the column.
  policy:coop.room_slots.may_book:
    effect: changes
    because: It is dropped along with the column.
  policy:coop.votes.counted:
    effect: changes
    because: It is dropped along with the column.
