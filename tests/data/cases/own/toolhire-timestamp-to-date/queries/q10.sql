UPDATE hire.rentals SET returned_at = $2 WHERE id = $1;
