UPDATE fx.trades t SET paid = t.amount * q.rate FROM fx.quotes q WHERE q.id = t.quote_id AND t.paid IS NULL;
