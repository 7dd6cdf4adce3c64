SELECT id, title FROM shop.bouquets WHERE in_season ORDER BY price DESC, id LIMIT $1;
