SELECT id FROM bins WHERE ARRAY[weight_kg] <@ ARRAY[17, 18.5]::float8[];
