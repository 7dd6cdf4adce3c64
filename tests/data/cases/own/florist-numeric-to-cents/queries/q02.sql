SELECT title FROM shop.bouquets WHERE price BETWEEN 10 AND 30;
