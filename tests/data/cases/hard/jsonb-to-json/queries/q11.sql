UPDATE d SET k='z' WHERE id=$1;
