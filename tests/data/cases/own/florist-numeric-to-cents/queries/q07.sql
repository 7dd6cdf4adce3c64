UPDATE shop.bouquets SET in_season = false WHERE title = $1 RETURNING id, title;
