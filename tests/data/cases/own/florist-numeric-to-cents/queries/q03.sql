UPDATE shop.bouquets SET price = '27.50' WHERE id = $1;
