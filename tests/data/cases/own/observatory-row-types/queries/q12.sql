SELECT mag(s) FROM sky.stars s;
