UPDATE b SET starts=ends-interval '1 hour' WHERE id=2;
