COPY toll.passages_2023 TO STDOUT WITH (FORMAT csv, FORCE_QUOTE (lane));
