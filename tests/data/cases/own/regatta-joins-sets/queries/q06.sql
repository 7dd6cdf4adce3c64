SELECT pier FROM regatta.berths WHERE club IN (SELECT club FROM regatta.boats);
