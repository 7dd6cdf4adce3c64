SELECT title, to_char(price, 'FM99990.00') AS tag FROM shop.bouquets;
