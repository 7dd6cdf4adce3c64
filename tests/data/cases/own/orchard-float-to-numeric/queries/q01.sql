SELECT id, kg_label(weight_kg) AS label FROM bins;
