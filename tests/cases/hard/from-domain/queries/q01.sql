SELECT email FROM u;
