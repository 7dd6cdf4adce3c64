SELECT (bytes*8)::numeric FROM f;
