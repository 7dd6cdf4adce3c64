UPDATE bakery.ovens SET oven = $1 WHERE id = $2;
