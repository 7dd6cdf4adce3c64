SELECT museum.total('insured');
