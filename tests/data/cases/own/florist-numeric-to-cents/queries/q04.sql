SELECT title FROM shop.bouquets WHERE price = 0;
