SELECT sum(quantity) FROM shop.orders;
