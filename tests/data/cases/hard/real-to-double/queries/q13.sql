SELECT fmt(v) FROM m;
