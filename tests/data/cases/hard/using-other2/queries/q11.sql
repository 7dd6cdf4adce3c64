SELECT CASE unit WHEN 'g' THEN weight/1000 ELSE weight END FROM w;
