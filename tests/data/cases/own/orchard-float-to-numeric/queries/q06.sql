INSERT INTO bins (picker_id, variety, weight_kg, moisture) VALUES ($1, $2, $3 * 0.45359237::float8, $4);
