SELECT round(sum(amt),2) FROM inv;
