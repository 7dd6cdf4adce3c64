select id, total from shop.orders
