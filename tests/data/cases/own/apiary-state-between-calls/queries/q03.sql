SELECT apiary.mark_of(h) FROM apiary.hives h;
