SELECT currency, per_hundred FROM fx.quotes WHERE desk = $1;
