SELECT l.id FROM shop.order_lines l JOIN shop.bouquets b ON b.id = l.bouquet_id WHERE l.price < b.price;
