SELECT at::date, count(*) FROM ev GROUP BY 1;
