INSERT INTO apiary.hives SELECT (form).* FROM apiary.paper_forms;
