INSERT INTO dairy.batches VALUES (4, 'vale', 'cream', $1, $1::date + 10);
