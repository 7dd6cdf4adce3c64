SELECT extract(epoch from at) FROM ev;
