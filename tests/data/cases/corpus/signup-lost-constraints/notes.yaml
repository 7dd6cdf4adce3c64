also_found:
  constraint:auth.users.users_check:
    effect: changes
    because: It is dropped along with the column.
  index:auth.users.users_live_email:
    effect: changes
    because: It is dropped along with the column.
