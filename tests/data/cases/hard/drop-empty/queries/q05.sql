SELECT count(*) FROM rw6('abcdefghijklm');
