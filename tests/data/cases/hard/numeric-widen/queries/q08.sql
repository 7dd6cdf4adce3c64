SELECT to_char(amt,'999D99') FROM inv;
