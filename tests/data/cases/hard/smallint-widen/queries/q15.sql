SELECT sum(id), avg(id) FROM par;
