SELECT ferry.discount($1);
