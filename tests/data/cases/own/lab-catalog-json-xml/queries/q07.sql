SELECT query_to_xml('SELECT ph FROM lab.samples', true, false, '');
