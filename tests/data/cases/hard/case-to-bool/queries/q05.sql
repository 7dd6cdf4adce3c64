UPDATE u SET active='Y' WHERE id=2;
