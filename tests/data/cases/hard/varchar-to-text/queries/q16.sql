SELECT id FROM u WHERE nullif(email,'') IS NULL;
