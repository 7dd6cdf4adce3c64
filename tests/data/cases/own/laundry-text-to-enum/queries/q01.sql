SELECT id, customer FROM wash.loads ORDER BY stage, id;
