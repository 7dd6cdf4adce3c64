SELECT count(*) FROM bins WHERE round(weight_kg) = 18;
