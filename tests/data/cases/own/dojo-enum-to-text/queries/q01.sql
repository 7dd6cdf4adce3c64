SELECT DISTINCT ON (club) club, name FROM dojo.students ORDER BY club, belt DESC, id;
