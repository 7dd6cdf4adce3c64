UPDATE inv SET amt=$1 WHERE id=1;
