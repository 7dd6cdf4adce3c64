SELECT cellar.dump('archive.barrels');
