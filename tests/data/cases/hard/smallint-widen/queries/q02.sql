SELECT name FROM par WHERE id=$1;
