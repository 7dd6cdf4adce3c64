SELECT name FROM par WHERE (name,id)>($1,$2) ORDER BY name,id LIMIT 5;
