SELECT count(*) FROM task;
