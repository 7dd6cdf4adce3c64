SELECT currency, desk, round(rate, 2) AS board_rate FROM fx.quotes ORDER BY currency, desk;
