SELECT currency, desk FROM fx.quotes WHERE rate < 1;
