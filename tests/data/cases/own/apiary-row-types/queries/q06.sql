SELECT id FROM apiary.hives h WHERE h IS NOT NULL;
