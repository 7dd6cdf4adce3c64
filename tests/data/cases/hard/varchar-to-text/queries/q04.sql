SELECT id FROM u WHERE lower(email)=lower($1);
