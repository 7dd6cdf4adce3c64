SELECT * FROM sky.drafts UNION ALL SELECT * FROM sky.stars;
