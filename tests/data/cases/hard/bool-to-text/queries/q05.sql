UPDATE u SET flag=$1 WHERE id=2;
