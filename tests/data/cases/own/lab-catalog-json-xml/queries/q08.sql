SELECT xmlelement(name ph, xmlforest(id, label)) FROM lab.samples;
