UPDATE u SET flag=true WHERE id=2;
