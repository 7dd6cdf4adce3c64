INSERT INTO laundry.jobs (id, shop) VALUES (3, 'east');
