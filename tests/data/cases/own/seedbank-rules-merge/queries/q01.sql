INSERT INTO seeds.requests VALUES ($1, 'please');
