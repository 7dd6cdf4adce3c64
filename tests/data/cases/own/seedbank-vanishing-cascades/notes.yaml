out_of_reach:
- function:seeds.add_photo
- view:seeds.stock
also_found:
  constraint:seeds.lots.lots_season_code:
    effect: changes
    because: It is dropped along with the column.
  constraint:seeds.packets.packets_lot_code_fkey:
    effect: changes
    because: It is dropped along with the column.
  constraint:seeds.trials.trials_season_lot_code_fkey:
    effect: changes
    because: It is dropped along with the column.
  index:seeds.lots.lots_lot_code_key:
    effect: changes
    because: It is dropped along with the column.
  index:seeds.lots.lots_season_code:
    effect: changes
    because: It is dropped along with the column.
