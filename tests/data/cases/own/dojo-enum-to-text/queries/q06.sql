COPY dojo.students TO STDOUT WITH (FORMAT csv);
