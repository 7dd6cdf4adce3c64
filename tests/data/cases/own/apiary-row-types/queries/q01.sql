SELECT (form).site, (form).queen_year FROM apiary.paper_forms;
