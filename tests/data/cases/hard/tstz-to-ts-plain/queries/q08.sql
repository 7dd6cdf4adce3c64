SELECT to_char(at,'YYYY-MM') m,count(*) FROM ev GROUP BY 1;
