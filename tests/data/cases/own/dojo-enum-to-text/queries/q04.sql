UPDATE dojo.students s SET belt = g.awarded FROM dojo.gradings g WHERE g.student_id = s.id;
