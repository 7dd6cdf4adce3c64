UPDATE u SET flag='yes' WHERE id=2;
