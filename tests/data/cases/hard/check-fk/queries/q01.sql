UPDATE b SET starts=$1 WHERE id=$2;
