SELECT list FROM u JOIN sub USING (email);
