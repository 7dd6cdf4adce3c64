SELECT count(*) FROM ev GROUP BY date_trunc('day',at);
