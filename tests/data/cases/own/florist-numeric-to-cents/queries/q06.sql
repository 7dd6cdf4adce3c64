INSERT INTO shop.bouquets (title, price) VALUES ('Tulip bundle', 18);
