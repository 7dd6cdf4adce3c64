SELECT title FROM shop.bouquets WHERE price = (SELECT max(price) FROM shop.bouquets);
