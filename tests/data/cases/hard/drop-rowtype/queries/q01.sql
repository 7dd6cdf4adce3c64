SELECT old_dept2($1);
