SELECT id, rank() OVER (PARTITION BY currency ORDER BY rate DESC) AS place FROM fx.quotes;
