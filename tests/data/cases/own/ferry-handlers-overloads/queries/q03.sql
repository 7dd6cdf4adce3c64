SELECT id FROM ferry.price_list;
