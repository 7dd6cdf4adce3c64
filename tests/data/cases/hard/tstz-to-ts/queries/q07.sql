UPDATE ev SET done=true WHERE id=$1;
