UPDATE ev SET u=$1 WHERE id=$2;
