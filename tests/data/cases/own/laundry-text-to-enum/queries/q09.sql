SELECT customer, string_agg(stage, ', ' ORDER BY id) AS stages FROM wash.loads GROUP BY customer;
