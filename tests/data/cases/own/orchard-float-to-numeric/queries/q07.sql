SELECT id, variety FROM bins WHERE weight_kg >= $1 ORDER BY weight_kg DESC, id LIMIT 10;
