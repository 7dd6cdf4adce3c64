SELECT date_trunc('month',at), count(*) FROM ev GROUP BY 1;
