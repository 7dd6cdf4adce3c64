SELECT club FROM regatta.boats EXCEPT SELECT club FROM regatta.berths ORDER BY club;
