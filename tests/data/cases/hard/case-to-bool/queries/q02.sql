SELECT id FROM u WHERE active='N';
