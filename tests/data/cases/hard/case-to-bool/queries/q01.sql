SELECT id FROM u WHERE active='Y';
