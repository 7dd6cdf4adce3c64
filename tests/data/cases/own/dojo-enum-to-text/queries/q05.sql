INSERT INTO dojo.gradings (student_id, awarded) SELECT id, belt FROM dojo.students WHERE club = $1;
