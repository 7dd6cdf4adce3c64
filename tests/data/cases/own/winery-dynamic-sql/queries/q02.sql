SELECT cellar.dump('cellar.barrels');
