UPDATE task SET archived=true WHERE id=$1;
