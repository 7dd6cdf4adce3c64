SELECT id, array_to_string(tags,',') FROM p;
