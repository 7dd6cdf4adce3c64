INSERT INTO pallets (bin_id, whole_kg) SELECT id, weight_kg FROM bins;
