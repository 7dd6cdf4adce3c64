SELECT s.name, c.title FROM dojo.students s JOIN dojo.classes c ON s.belt >= c.min_belt;
