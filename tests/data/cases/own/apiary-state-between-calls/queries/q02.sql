SELECT apiary.mark_of(n) FROM apiary.nucs n;
