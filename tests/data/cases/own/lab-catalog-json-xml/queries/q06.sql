SELECT table_to_xml('lab.samples', true, false, '');
