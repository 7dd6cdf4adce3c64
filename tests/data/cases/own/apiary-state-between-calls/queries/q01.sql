SELECT apiary.next_mark(apiary.open_round());
