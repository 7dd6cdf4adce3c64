SELECT amt FROM ONLY inv_old;
