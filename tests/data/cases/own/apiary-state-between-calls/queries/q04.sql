SELECT apiary.try_add($1, $2);
