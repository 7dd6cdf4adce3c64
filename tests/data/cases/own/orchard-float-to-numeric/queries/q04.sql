SELECT p.name, sum(b.weight_kg * p.wage_per_kg) AS earned FROM bins b JOIN pickers p ON p.id = b.picker_id GROUP BY p.name;
