UPDATE u SET email=$1 WHERE id=1;
