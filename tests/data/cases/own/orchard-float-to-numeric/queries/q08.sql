COPY bins (id, weight_kg) TO STDOUT WITH (FORMAT csv, HEADER);
