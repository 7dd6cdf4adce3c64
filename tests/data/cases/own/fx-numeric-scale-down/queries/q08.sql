SELECT desk, count(rate) AS quoted FROM fx.quotes GROUP BY desk;
