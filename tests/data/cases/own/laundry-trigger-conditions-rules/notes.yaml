also_found:
  rule:laundry.drop_box.open_ticket:
    effect: changes
    because: It is dropped along with the column.
  rule:laundry.rush_desk.rush_insert:
    effect: changes
    because: It is dropped along with the column.
  rule:laundry.tickets.soft_delete:
    effect: changes
    because: It is dropped along with the column.
  trigger:laundry.tickets.rebill:
    effect: changes
    because: It is dropped along with the column.
  trigger:laundry.tickets.text_customer:
    effect: changes
    because: It is dropped along with the column.
