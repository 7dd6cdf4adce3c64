INSERT INTO museum.loans (id, borrower, insured_value) VALUES ($1, $2, $3) RETURNING *;
